"""One module a command. They import nothing heavy until they run, so that help is quick."""
