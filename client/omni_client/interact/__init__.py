"""Input from the user that commands and the chat share: answers, files and their editor."""
