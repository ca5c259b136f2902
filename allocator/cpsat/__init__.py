"""The CP-SAT models. Nothing else imports OR-Tools, and this is imported only when needed."""
