"""Γ and its derivative, the replicator, for one block of vertices in each state space. They know no graph."""
