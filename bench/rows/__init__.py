"""One module for each subject. Its ROWS table maps names for --rows to functions that measure."""
