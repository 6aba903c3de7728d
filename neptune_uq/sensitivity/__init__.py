"""Which inputs an output depends on."""
