"""Holds HutchMQ against RabbitMQ on random sequences of operations."""
