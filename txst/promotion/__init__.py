"""Which version is the champion: the gate, rollback, and copies to other registries. Start at gate.py."""
