-- Inserting a number in order adds that number to a list and no other.

def insertInOrder (a : Nat) : List Nat → List Nat
  | [] => [a]
  | x :: xs => if a ≤ x then a :: x :: xs else x :: insertInOrder a xs

theorem ordered_insert_members (a b : Nat) (xs : List Nat) : b ∈ insertInOrder a xs ↔ b = a ∨ b ∈ xs := by
  induction xs <;> grind [insertInOrder]
