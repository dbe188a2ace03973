description: Photos to search for rare qualities of concrete and sett
extends: V0.101
draws_from: [V0.100/c3, V0.100/c4]
