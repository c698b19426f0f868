"""The commands that talk to a server. Each imports what it needs when it runs, so that --help is quick."""
