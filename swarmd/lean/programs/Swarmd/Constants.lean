import Swarmd.Channel

/-! Questions about compiled constants, which the checker and the reader both ask. -/
namespace Swarmd
open Lean

/-- The constants of one module, by name. -/
abbrev Table := Std.HashMap Name ConstantInfo

abbrev Find := Name → Option ConstantInfo

def body? : ConstantInfo → Option Expr
  | .defnInfo info => info.value
  | .thmInfo info => info.value
  | .opaqueInfo info => info.value
  | _ => none

def isTheorem : ConstantInfo → Bool
  | .thmInfo _ => true
  | _ => false

def constructors : ConstantInfo → List Name
  | .inductInfo info => info.ctors
  | _ => []

/-- The name as its author wrote it, without the mark that makes it private. -/
def writtenName (name : Name) : Name := (privateToUserName? name).getD name

/-- Whether Lean made the constant as a part of another, as it does `f.match_1` and `f._unary`. -/
def isAuxiliary (name : Name) : Bool := (writtenName name).isInternalDetail

def constantsIn (terms : List Expr) : List Name := terms.flatMap (·.getUsedConstants.toList)

/-- The constants that this one is made from. -/
def mentions (info : ConstantInfo) : List Name :=
  constantsIn (info.type :: (body? info).toList) ++ constructors info

/-- Every name that `next` leads to from `roots`, the roots included, with the nearest first. -/
def reach (next : Name → List Name) (roots : List Name) : Array Name := Id.run do
  let mut seen : Std.HashSet Name := {}
  let mut found := #[]
  let mut frontier := roots
  while !frontier.isEmpty do
    let mut following := []
    for name in frontier do
      unless seen.contains name do
        seen := seen.insert name
        found := found.push name
        following := (next name).reverseAux following
    frontier := following.reverse
  return found

/-- Every constant that `roots` rest on, short of those that `stop` accepts. -/
def dependencies (find : Find) (stop : Name → Bool) (roots : List Name) : Array Name :=
  reach (fun name => ((find name).map mentions).getD [] |>.filter (!stop ·)) (roots.filter (!stop ·))

/-! ### Soundness -/

def permittedAxioms : List Name := [``propext, ``Classical.choice, ``Quot.sound]

/--
Says why a set of dependencies is unsound, if it is. `moduleOf` gives nothing for the module that is being judged.
-/
def flawIn (find : Find) (moduleOf : Name → Option Name) (used : Array Name) : Option String :=
  used.findSome? fun name =>
    match find name with
    | none => s!"depends on `{name}`, which is unsafe or missing"
    | some (.axiomInfo _) =>
      if permittedAxioms.contains name then none
      else if name == ``sorryAx then s!"depends on `sorry`{whereSorryIs}"
      else s!"depends on the axiom `{name}`"
    | some _ => none
where
  whereSorryIs : String :=
    match used.find? fun name => (find name).any (mentions · |>.contains ``sorryAx) with
    | none => ""
    | some holder =>
      let name := writtenName holder
      let name := if isAuxiliary holder then name.getPrefix else name
      match moduleOf holder with
      | some module => s!", in `{name}` of the module `{module}`"
      | none => s!", in `{name}` of this module"

/-! ### Metaprograms -/

/-- The types that code needs in order to act on Lean or on the host. -/
def metaTypes : List Name := [``Lean.Syntax, ``Lean.Expr, ``IO, ``EIO, ``BaseIO]

/-- What the values of a constant are built from: its type, and if it is a type itself, its definition. -/
def typeIngredients (info : ConstantInfo) : List Name :=
  let definesType := info.type.getForallBody.isSort && !info.type.getForallBody.isProp
  let definition := if definesType then (body? info).toList else []
  -- An argument's default tactic is syntax, but that makes no metaprogram of the function.
  (constantsIn (info.type :: definition) ++ constructors info).filter fun name =>
    name != ``autoParam && !isAuxiliary name

/-- Whether any of these constants is unsafe, or is of use only in a metaprogram. -/
def anyIsMeta (find : Find) (names : List Name) : Bool :=
  let data := names.filterMap find |>.filter (!isTheorem ·)
  let next name := ((find name).map typeIngredients).getD []
  data.any (·.isUnsafe) || (reach next (data.map (·.name))).any metaTypes.contains

/-! ### Meaning -/

def isMatcher : Name → Bool
  | .str _ last => last.startsWith "match_" || last.startsWith "_sparseCasesOn"
  | _ => false

/--
Removes what honest modules name differently: generated matchers are inlined, and a reference to one of the
module's own theorems becomes a mere mark of what it proves.
-/
partial def normalize (own : Table) (term : Expr) : Expr :=
  term.replace fun
    | .mdata _ inner => normalize own inner
    | .const name levels =>
      let instantiate (info : ConstantInfo) (term : Expr) :=
        normalize own (term.instantiateLevelParams info.levelParams levels)
      match own[name]? with
      | some info@(.thmInfo _) => mkApp (mkConst ``lcProof) (instantiate info info.type)
      | some info@(.defnInfo value) => if isMatcher name then instantiate info value.value else none
      | _ => none
    | _ => none

/-- A constant's type and, unless it is a theorem, its body. Universes are named by position. -/
def meaning (own : Table) (info : ConstantInfo) : List Expr :=
  let levels := (List.range info.levelParams.length).map fun n => Level.param (.num `u n)
  let terms := info.type :: if isTheorem info then [] else (body? info).toList
  terms.map fun term => normalize own (term.instantiateLevelParams info.levelParams levels)

/-- The constants of the module that the meaning of `roots` rests on, the roots included. -/
def ownIngredients (own : Table) (roots : List Name) : Array ConstantInfo :=
  let family : ConstantInfo → List Name
    | .inductInfo info => info.ctors ++ info.all
    | .recInfo info => info.all
    | _ => []
  let next name := (own[name]?.map fun info => constantsIn (meaning own info) ++ family info).getD []
  (reach next roots).filterMap (own[·]?)
