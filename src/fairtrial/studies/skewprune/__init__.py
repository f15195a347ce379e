"""SkewPrune (arXiv 2509.00745), with SCP-FairPrune and FairPrune."""
