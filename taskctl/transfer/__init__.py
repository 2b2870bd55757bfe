"""Moving boards in and out: imports from other systems, export and restore."""
