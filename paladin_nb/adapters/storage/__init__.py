"""What the SQL and Redis adapters of both ports share."""
