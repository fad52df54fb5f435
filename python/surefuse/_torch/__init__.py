"""The `torch.compile` backend. `backend.py` lists its passes."""
