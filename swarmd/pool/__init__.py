"""The goal pool as pure data and decisions: records, snapshots, selection and the sourcing gate."""
