"""What the end-to-end tests share: one module for each job."""
