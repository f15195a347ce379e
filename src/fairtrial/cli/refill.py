"""`fairtrial refill`."""

from fairtrial.trials.refill import refill as refill_store


def refill() -> None:
    """Put the outputs' reports, vectors, features and runs into the store. Each stage does this for new ones."""
    counts = refill_store()
    print(
        f"The store holds these outputs' {counts['reports']:,} reports, {counts['vectors']:,} vectors, "
        f"{counts['features']:,} features and {counts['runs']:,} runs."
    )
