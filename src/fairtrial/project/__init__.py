"""A project's params: their expansion, validation and forecast; and the pipeline that runs them."""
