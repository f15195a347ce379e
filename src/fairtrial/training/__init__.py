"""The one training loop, and what a study is given and gives back."""
