-- Carrying through a list of bits, lowest first, adds one to the number that they spell.

def bitsValue : List Bool → Nat
  | [] => 0
  | bit :: bits => (if bit then 1 else 0) + 2 * bitsValue bits

def incrementBits : List Bool → List Bool
  | [] => [true]
  | false :: bits => true :: bits
  | true :: bits => false :: incrementBits bits

theorem binary_increment (bits : List Bool) : bitsValue (incrementBits bits) = bitsValue bits + 1 := by
  fun_induction incrementBits <;> grind [bitsValue]
