"""Files in and out, for the command line. A reader looks at the header first, and loads only when asked."""
