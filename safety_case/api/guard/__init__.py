"""From evidence to a guard: for deployment, and for its trial before sealing."""
