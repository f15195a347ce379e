"""Fair-MoE (arXiv 2502.06094), with CLIP and FairCLIP (arXiv 2403.19949)."""
