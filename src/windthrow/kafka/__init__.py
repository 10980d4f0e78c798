"""Kafka access: clients, the admin API, the read loop and the transactional producer."""
