"""The store of finished work, the stored formats, and their migrations."""
