"""A classifier from sums of frozen features. The sums of any sites add up to those of their pooled cases."""
