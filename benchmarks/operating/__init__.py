"""What an operator relies on: live copies, snapshots, forgetting, and a long run."""
