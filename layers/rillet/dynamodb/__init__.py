"""Access to the DynamoDB table: item encoding, pagination, batching and error translation."""
