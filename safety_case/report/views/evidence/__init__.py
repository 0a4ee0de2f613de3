"""What supports the claims: data, method, results, findings and the record."""
