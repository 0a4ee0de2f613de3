"""Supervisors that change the features, then take the energy of the new logits."""
