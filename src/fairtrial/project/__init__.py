"""What serves a project outside its stages: `new`, `check`, `plan` and `power`."""
