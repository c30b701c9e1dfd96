"""The maintain arm: intake, the scheduler, and the work of each kind of job."""
