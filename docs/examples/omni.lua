-- omni in Neovim 0.10 or later. Put this file in ~/.config/nvim/plugin/.
--
--   :'<,'>OmniSend why is this slow?     asks about the selection
--   :OmniRerun 0 is this correct?        forks at message 0, and goes on in the fork
--
-- The conversation appears in a split, with the index of each of your messages.

local channel, session, buffer
local unfinished, waiting, last_id = "", {}, 0

local function append(text)
  if not (buffer and vim.api.nvim_buf_is_loaded(buffer)) then
    buffer = vim.api.nvim_create_buf(false, true)
    vim.bo[buffer].bufhidden = "wipe"
    vim.api.nvim_buf_set_name(buffer, "omni://conversation")
    vim.api.nvim_open_win(buffer, false, { split = "right" })
  end
  vim.api.nvim_buf_set_text(buffer, -1, -1, -1, -1, vim.split(text, "\n"))
end

local function show(event)
  if event.type == "delta" and event.kind == "text" then
    append(event.text)
  elseif event.type == "message_added" and event.message.role == "user" then
    append(("%d [user] %s\n\n"):format(event.message.index, event.message.text))
  elseif event.type == "note_added" then
    append(("\n※ %s\n"):format(event.note.text))
  elseif event.type == "inbox_added" then
    append(("\n※ %s: `omni approve %s`\n"):format(event.item.summary, event.item.id))
  elseif event.type == "turn_ended" then
    append(("\n(%s)\n\n"):format(event.outcome.status))
  end
end

local function hear(frame)
  if frame.error then
    vim.notify("omni: " .. frame.error.message, vim.log.levels.WARN)
  elseif frame.method == "event" and frame.params.event.session == session then
    show(frame.params.event)
  elseif waiting[frame.id] then
    waiting[frame.id](frame.result)
  end
end

-- Neovim splits at newlines, so the first piece ends a line and the last begins one.
local function on_data(_, pieces)
  if #pieces == 1 and pieces[1] == "" then
    channel, unfinished = nil, ""
    return
  end
  pieces[1] = unfinished .. pieces[1]
  unfinished = table.remove(pieces)
  for _, line in ipairs(pieces) do
    hear(vim.json.decode(line))
  end
end

local function request(method, params, on_result)
  if not channel then
    local started = vim.system({ "omni", "daemon", "start", "--json" }):wait()
    assert(started.code == 0, started.stderr)
    local status = vim.json.decode(started.stdout)
    channel = vim.fn.sockconnect("pipe", status.socket, { on_data = on_data })
    local cwd, env = vim.fn.getcwd(), vim.fn.environ()
    request("hello", { protocol = 1, client = "nvim", cwd = cwd, env = env })
  end
  last_id = last_id + 1
  waiting[last_id] = on_result
  local frame = { jsonrpc = "2.0", id = last_id, method = method, params = params }
  vim.fn.chansend(channel, vim.json.encode(frame) .. "\n")
end

local function follow(accepted)
  if accepted.session.id ~= session then
    session = accepted.session.id
    append(("== session %s\n\n"):format(session))
  end
end

vim.api.nvim_create_user_command("OmniSend", function(command)
  local params = { session = session, text = command.args, follow = true }
  if command.range > 0 then
    local name = ("%s:%d-%d"):format(vim.fn.expand("%:."), command.line1, command.line2)
    local lines = table.concat(vim.fn.getline(command.line1, command.line2), "\n")
    -- As an attachment it is data, and a rerun carries it along.
    params.attachments = { { type = "text", name = name, text = name .. "\n" .. lines } }
  end
  request("send", params, follow)
end, { range = true, nargs = "+" })

vim.api.nvim_create_user_command("OmniRerun", function(command)
  if not session then
    return vim.notify("omni: send something first.", vim.log.levels.WARN)
  end
  local message, text = command.args:match("(%S+)%s*(.*)")
  text = text ~= "" and text or nil
  request("rerun", { session = session, message = message, text = text, follow = true }, follow)
end, { nargs = "+" })
