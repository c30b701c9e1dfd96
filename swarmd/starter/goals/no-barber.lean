-- No barber shaves exactly those who do not shave themselves.

theorem no_barber (Person : Type) (shaves : Person → Person → Prop) :
    ¬ ∃ barber, ∀ p, shaves barber p ↔ ¬ shaves p p := by
  sorry
