import Lean
import Lean.Replay

/-!
Judges compiled modules as data: it never imports them and runs none of their code.

The arguments name the trusted imports. Each line of input is one `Request`, and each line of output
is `{"error": null}` or the reason for refusing.
-/
open Lean

structure Request where
  /-- Modules of the repository, dependencies first. They are replayed, never trusted. -/
  library : Array String
  /-- Those of `library` whose theorems count as proved: the sub-goals of a proposed split. -/
  assumed : Array String
  goal : String
  /-- Absent when only the goal is to be judged. -/
  proof : Option String
  deriving FromJson

abbrev Table := Std.HashMap Name ConstantInfo

def refuse (reason : String) : IO α := throw (IO.userError reason)

/-- A file that begins with `module` keeps its proofs in further parts, on toolchains that have them. -/
def readParts : System.FilePath → IO ModuleData := by
  first
  | exact fun path => do
      let parts := #[path, path.addExtension "server", path.addExtension "private"]
      let some last := (← readModuleDataParts (← parts.filterM (·.pathExists))).back?
        | refuse "there is no compiled module"
      return last.1
  | exact fun path => return (← readModuleData path).1

def readTable (path : String) : IO Table := do
  return (← readParts path).constants.foldl (fun table info => table.insert info.name info) {}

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

def mentions (info : ConstantInfo) : List Name :=
  (info.type :: (body? info).toList).foldl (· ++ ·.getUsedConstants.toList) (constructors info)

/-- Sends a module's constants through the kernel. Modules may repeat a generated theorem, and nothing else. -/
def replayInto (env : Environment) (table : Table) : IO Environment := do
  let mut fresh := table
  for (name, info) in table do
    if let some old := env.constants.find? name then
      unless isTheorem old && isTheorem info && old.type == info.type do
        refuse s!"`{name}` is already declared by an import"
      fresh := fresh.erase name
  try env.replay fresh catch error => refuse s!"the kernel rejects it: {error}"

/-- Every constant that `roots` rest on, short of those that `stop` accepts. -/
def reach (find : Name → Option ConstantInfo) (stop : Name → Bool) (roots : List Name) :
    Std.HashSet Name := Id.run do
  let mut seen : Std.HashSet Name := {}
  let mut todo := roots
  repeat
    let name :: rest := todo | break
    todo := rest
    unless seen.contains name || stop name do
      seen := seen.insert name
      todo := ((find name).map mentions).getD [] ++ todo
  return seen

structure Memory where
  base : Environment
  /-- Constants of `base` that are known to rest on the permitted axioms alone. -/
  clean : IO.Ref (Std.HashSet Name)
  /-- Recent replays of library modules, each with the modules that it holds. -/
  replays : IO.Ref (List (Array String × Environment))

/-- Walks by hand, since `collectAxioms` believes a table that the module's author wrote. -/
def requireSound (memory : Memory) (find : Name → Option ConstantInfo) (assumed : Std.HashSet Name)
    (subject : String) (roots : List Name) : IO Unit := do
  let clean ← memory.clean.get
  let used := reach find (fun name => clean.contains name || assumed.contains name) roots
  for name in used do
    match find name with
    | none => refuse s!"{subject} depends on `{name}`, which is unsafe or missing"
    | some (.axiomInfo _) =>
      if name == ``sorryAx then refuse s!"{subject} depends on `sorry`"
      unless [``propext, ``Classical.choice, ``Quot.sound].contains name do
        refuse s!"{subject} depends on the axiom `{name}`"
    | _ => pure ()
  memory.clean.modify fun clean =>
    used.fold (fun clean name => if memory.base.constants.contains name then clean.insert name else clean) clean

def isGenerated : Name → Bool
  | .str _ last => last.startsWith "match_" || last.startsWith "_sparseCasesOn"
  | _ => false

/-- Removes what honest modules name differently: generated matchers are inlined, and a reference to one
of the module's own theorems becomes a mere mark of what it proves. -/
partial def normalize (own : Table) (term : Expr) : Expr :=
  term.replace fun
    | .mdata _ inner => normalize own inner
    | .const name levels =>
      let instantiate (info : ConstantInfo) (term : Expr) :=
        normalize own (term.instantiateLevelParams info.levelParams levels)
      match own[name]? with
      | some info@(.thmInfo _) => mkApp (mkConst ``lcProof) (instantiate info info.type)
      | some info@(.defnInfo value) => if isGenerated name then instantiate info value.value else none
      | _ => none
    | _ => none

/-- A constant's type and, unless it is a theorem, its body. Universes are named by position. -/
def meaning (own : Table) (info : ConstantInfo) : List Expr :=
  let levels := (List.range info.levelParams.length).map fun n => Level.param (.num `u n)
  let terms := info.type :: if isTheorem info then [] else (body? info).toList
  terms.map fun term => normalize own (term.instantiateLevelParams info.levelParams levels)

def shape (info : ConstantInfo) : String × Nat × List Name :=
  let kind := match info with
    | .thmInfo _ => "theorem"
    | .defnInfo _ => "definition"
    | .opaqueInfo _ => "opaque"
    | .inductInfo value => s!"inductive {value.numParams} {value.all}"
    | .ctorInfo value => s!"constructor {value.induct}"
    | .recInfo value => s!"recursor {value.all}"
    | _ => "axiom"
  (kind, info.levelParams.length, constructors info)

/-- The theorem, and each of the goal's own constants that it reaches, must mean the same in the proof. -/
def requireSame (goal proof : Table) (env : Environment) (target : Name) : IO Unit := do
  let mut seen : Std.HashSet Name := {}
  let mut todo := [target]
  repeat
    let name :: rest := todo | break
    todo := rest
    let some wanted := goal[name]? | continue
    if seen.contains name then continue
    seen := seen.insert name
    let some given := env.constants.find? name | refuse s!"the goal's `{name}` is not declared"
    let terms := meaning goal wanted
    unless shape wanted == shape given && terms == meaning proof given do
      refuse <| if name == target then s!"the statement of `{name}` differs from the goal's"
        else s!"the definition of `{name}` differs from the goal's"
    let related := match wanted with
      | .inductInfo info => info.ctors ++ info.all
      | .recInfo info => info.all
      | _ => []
    todo := terms.foldl (· ++ ·.getUsedConstants.toList) related ++ todo

def withLibrary (memory : Memory) (library : Array String) : IO Environment := do
  let known := (← memory.replays.get).find? (·.1.isPrefixOf library)
  let (done, start) := known.getD (#[], memory.base)
  let mut env := start
  for path in library.extract done.size library.size do
    try env ← replayInto env (← readTable path)
    catch error => refuse s!"the imported module {(System.FilePath.mk path).fileStem.getD ""} is unusable: {error}"
  if done.size < library.size then
    let replayed := env
    memory.replays.modify fun replays => (library, replayed) :: replays.take 7
  return env

def judge (memory : Memory) (request : Request) : IO Unit := do
  let imported ← withLibrary memory request.library
  let goal ← readTable request.goal
  let targets := goal.toList.filter fun (name, info) =>
    isTheorem info && (reach (goal[·]?) (fun _ => false) [name]).contains ``sorryAx
  if targets.isEmpty then refuse "the goal has no theorem that ends in `sorry`"
  let some path := request.proof | do
    for (name, info) in targets do
      let find name := goal[name]? <|> imported.constants.find? name
      requireSound memory find {} s!"the statement of `{name}`" info.type.getUsedConstants.toList
  let proof ← readTable path
  let env ← replayInto imported proof
  -- From here on the kernel's copies answer, since replay passes over unsafe constants in silence.
  let own : Table := proof.fold (init := {}) fun own name _ =>
    match env.constants.find? name with
    | some info => if imported.constants.contains name then own else own.insert name info
    | none => own
  let mut assumed : Std.HashSet Name := {}
  for path in request.assumed do
    assumed := (← readTable path).fold (fun all name info => if isTheorem info then all.insert name else all) assumed
  for (name, _) in targets do
    unless (own[name]?.map isTheorem).getD false do refuse s!"the module does not declare the theorem `{name}`"
    requireSame goal own env name
    requireSound memory env.constants.find? assumed s!"`{name}`" [name]
  -- The whole module is published, so an unused helper must be sound too.
  requireSound memory env.constants.find? assumed "a helper" (own.toList.map (·.1))

def main (imports : List String) : IO Unit := do
  let some search ← IO.getEnv "LEAN_PATH" | refuse "LEAN_PATH is not set"
  searchPathRef.set (System.SearchPath.parse search)
  let base ← importModules (imports.toArray.map fun name => { module := name.toName }) {}
  let memory : Memory := { base, clean := ← IO.mkRef {}, replays := ← IO.mkRef [] }
  let (input, output) := (← IO.getStdin, ← IO.getStdout)
  let answer (error : Json) := do
    output.putStrLn (Json.mkObj [("error", error)]).compress
    output.flush
  answer .null
  repeat
    let line ← input.getLine
    if line.isEmpty then break
    let request ← IO.ofExcept (Json.parse line >>= fromJson?)
    try judge memory request; answer .null catch error => answer (toString error)
