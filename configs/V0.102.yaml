description: The pool to search for rare concrete and sett
extends: V0.101
draws_from: [V0.100/c3, V0.100/c4]
