"""The screens that open over the chat: the time machine, the switcher, races and the context."""
