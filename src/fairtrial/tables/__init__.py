"""Reading a user's table, and the one meaning of an id, a label, a group and a number."""
