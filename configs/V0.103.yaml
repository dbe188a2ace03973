description: Photos to search for very bad unpaved roads
extends: V0.101
draws_from: [V0.100/c5]
