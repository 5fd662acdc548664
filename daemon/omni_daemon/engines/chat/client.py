"""HTTP to a chat server. Key, proxy and certificates come from the sender's environment alone."""

import ipaddress
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib import request

import httpx2
import msgspec
import trio
from msgspec import Struct

from omni_daemon.engines.base import Emit, Environment, Launch
from omni_daemon.engines.chat.errors import refusal
from omni_daemon.engines.chat.reader import Chunk, Reply
from omni_protocol import limits
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError

CONNECT_SECONDS = 10
# A local model can be silent for minutes while it loads and reads a long history.
SILENCE_SECONDS = 600
# What a server knows without its model, it says at once.
_ASKING_SECONDS = 5
_JSON = {"Content-Type": "application/json"}
# How long a server may keep a stream open after its last event.
_CLOSING_SECONDS = 1


class _Model(Struct):
    id: str


class _Models(Struct):
    data: list[_Model] | None


class Server:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._table = f"[engines.{launch.name}] in config.toml"
        self._url = self._base_url()
        # Without the password or query that the address may hold.
        self._where = f"{launch.name} at {self._url.netloc.decode()}"
        if not (model := launch.model or launch.config.model):
            hint = f"Set `model` under {self._table}, or pass --model."
            raise OmniError("config", f"{launch.name} has no model.", hint)
        self.model = model
        self.client = httpx2.AsyncClient(
            headers=self._authorization(),
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            transport=_transport(self._url, launch.env),
            trust_env=False,
        )

    def _base_url(self) -> httpx2.URL:
        given = self._launch.config.base_url
        try:
            url = httpx2.URL((given or "").strip())
            if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
                return url
        except (httpx2.InvalidURL, ValueError):
            pass
        fault = "a `base_url` that is not an http or https address" if given else "no `base_url`"
        hint = f'Under {self._table}, write for example base_url = "http://127.0.0.1:11434/v1".'
        raise OmniError("config", f"{self._launch.name} has {fault}.", hint)

    def _authorization(self) -> dict[str, str]:
        if not (variable := self._launch.config.api_key_env):
            return {}
        if not variable.isidentifier():  # Perhaps the key itself, so it is not repeated.
            message = f"`api_key_env` under {self._table} is not the name of a variable."
            raise OmniError(
                "config", message, "Export the key, and give the variable's name there."
            )
        key = self._launch.env.get(variable, "").strip()
        if key and key.isascii() and key.isprintable():
            return {"Authorization": f"Bearer {key}"}
        fault = "holds characters that no key has" if key else "is not set"
        message = f"{self._launch.name} takes its key from ${variable}, which {fault}."
        raise OmniError("not_logged_in", message, "Export it in the shell that you run omni from.")

    def _endpoint(self, name: str) -> httpx2.URL:
        """A name that starts with "/" is in the server's own API, which lies beside "/v1"."""
        base = self._url.path.rstrip("/").removesuffix("/chat/completions")
        path = base.removesuffix("/v1") + name if name.startswith("/") else f"{base}/{name}"
        return self._url.copy_with(path=path)

    async def ask(
        self,
        name: str,
        body: dict[str, Any] | None = None,
        params: dict[str, str] | None = None,
        seconds: float | None = _ASKING_SECONDS,
    ) -> Any:
        """Returns the JSON of any answer, or None. If the server is at fault, the turn says so."""
        url = self._endpoint(name).copy_merge_params(params) if params else self._endpoint(name)
        method, content = ("POST", msgspec.json.encode(body)) if body else ("GET", None)
        with (
            trio.move_on_after(seconds or SILENCE_SECONDS),
            suppress(httpx2.HTTPError, ssl.SSLError, ValueError),
        ):
            async with self.client.stream(method, url, content=content, headers=_JSON) as response:
                return decode_json(await _body_of(response), object)
        return None

    async def complete(self, body: bytes, reply: Reply, emit: Emit) -> None:
        """Streams one completion into `reply`, and its deltas to `emit`."""
        url = self._endpoint("chat/completions")
        with self._explaining():
            async with self.client.stream("POST", url, content=body, headers=_JSON) as response:
                if not response.is_success:
                    said = await _body_of(response)
                    raise refusal(self._launch, response.status_code, said, response.headers)
                if "text/event-stream" in response.headers.get("content-type", "").lower():
                    await self._follow(response, reply, emit)
                else:
                    await self._take(await _body_of(response), reply, emit)

    async def _follow(self, response: httpx2.Response, reply: Reply, emit: Emit) -> None:
        done = False
        try:
            # Reading to the end, where a break would do, keeps the connection for the next turn.
            with trio.CancelScope() as closing:
                async for event in httpx2.EventSource(response, limits.TEXT_BYTES):
                    if event.data.strip() == "[DONE]":
                        done, closing.deadline = True, trio.current_time() + _CLOSING_SECONDS
                    elif event.event == "error":
                        raise refusal(self._launch, None, event.data.encode())
                    elif event.data and not done:
                        await self._take(event.data.encode(), reply, emit)
        except httpx2.TransportError:
            if not (done or reply.finish_reason):
                raise
        if not (done or reply.finish_reason):
            raise self._cut_off()

    async def _take(self, data: bytes, reply: Reply, emit: Emit) -> None:
        try:
            chunk = decode_json(data, Chunk)
        except ValueError as error:
            raise OmniError(
                "provider",
                f"{self._where} sent something that is not a chat completion ({error}).",
                f"Check that `base_url` under {self._table} is an OpenAI-compatible API.",
            ) from None
        for delta in reply.add(chunk):
            await emit(delta)
        if chunk.error or reply.finish_reason == "error":
            raise refusal(self._launch, None, data)

    async def check(self) -> None:
        """Raises what a turn would, as far as the list of models can tell."""
        with self._explaining():
            response = await self.client.get(self._endpoint("models"), timeout=CONNECT_SECONDS)
        if not response.is_success:
            raise refusal(self._launch, response.status_code, response.content)
        try:
            names = [model.id for model in decode_json(response.content, _Models).data or ()]
        except ValueError:
            hint = f"Check `base_url` under {self._table}."
            raise OmniError("config", f"{self._where} gave no list of models.", hint) from None
        # Ollama lists "name:latest", and OpenRouter takes an unlisted "name:variant".
        if not {self.model, f"{self.model}:latest", self.model.partition(":")[0]} & set(names):
            raise OmniError(
                "unknown_model",
                f"{self._where} does not list {self.model}.",
                f"Set `model` under {self._table}. It lists: {', '.join(names[:8]) or 'nothing'}.",
            )

    def _cut_off(self) -> OmniError:
        return OmniError("provider", f"{self._where} broke off before the reply ended.")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            hint = f"Start the server, or check `base_url` under {self._table} and your proxy."
            reason = str(error).rstrip(".") or "no answer"
            if tls := _tls_error(error):
                reason = f"TLS failed ({getattr(tls, 'verify_message', tls.reason)})"
                hint = "Check that it speaks https. To trust its issuer, set $SSL_CERT_FILE."
            raise OmniError("provider", f"Cannot reach {self._where}: {reason}.", hint) from None
        except httpx2.TimeoutException:
            raise OmniError("provider", f"{self._where} stopped answering.") from None
        except (httpx2.HTTPError, ssl.SSLError):
            raise self._cut_off() from None


def _tls_error(error: BaseException | None) -> ssl.SSLError | None:
    """Finds the TLS error, which trio wraps in an error that has no message."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error


async def _body_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > limits.TEXT_BYTES:
            break
    return bytes(body)


def _transport(url: httpx2.URL, env: Environment) -> httpx2.AsyncHTTPTransport:
    address = _proxy_for(url, env)
    secure = url.scheme == "https" or address.startswith("https:")
    # Loading certificates is the slow part of starting, and plain HTTP needs none.
    trust = _certificates(env) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        proxy_trust = trust if address.startswith("https:") else None
        proxy = httpx2.Proxy(address, ssl_context=proxy_trust) if address else None
        return httpx2.AsyncHTTPTransport(verify=trust, proxy=proxy, trust_env=False)
    except (ValueError, ImportError, httpx2.InvalidURL):
        message = "The proxy in your environment is not an http or https address."
        hint = f"Correct ${url.scheme.upper()}_PROXY, or add {url.host} to $NO_PROXY."
        raise OmniError("config", message, hint) from None


def _certificates(env: Environment) -> ssl.SSLContext:
    file, folder = env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None
    if not (file or folder):
        return httpx2.create_ssl_context(trust_env=False)
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        trust.load_verify_locations(file, folder)
    except OSError as error:
        message = f"Cannot load certificates from {file or folder}: {error.strerror}."
        raise OmniError("config", message, "Correct or unset $SSL_CERT_FILE.") from None
    return trust


def _proxy_for(url: httpx2.URL, env: Environment) -> str:
    def setting(name: str) -> str:
        return env.get(f"{name}_proxy") or env.get(f"{name.upper()}_PROXY") or ""

    address = setting(url.scheme) or setting("all")
    bypass = request.proxy_bypass_environment  # type: ignore[attr-defined]
    if not address or _is_local(url.host) or bypass(url.netloc.decode(), {"no": setting("no")}):
        return ""
    return address if "://" in address else f"http://{address}"


def _is_local(host: str) -> bool:
    """A conversation with a model on this machine must not leave it through a proxy."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
