"""Settings and how they merge, the project's layout, and what is said to the user."""
