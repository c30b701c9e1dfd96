-- The first n centred hexagonal numbers 1, 7, 19, … add up to n cubed.

def centredHexagon (k : Nat) : Nat := 3 * k * (k + 1) + 1

def sumHexagons : Nat → Nat
  | 0 => 0
  | n + 1 => sumHexagons n + centredHexagon n

theorem hexagons_stack_to_a_cube (n : Nat) : sumHexagons n = n ^ 3 := by
  induction n <;> grind [sumHexagons, centredHexagon]
