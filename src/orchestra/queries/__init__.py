"""Reading: queries from a cursor, replies in progress, and the bell that says when to read again."""
