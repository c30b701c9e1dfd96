import Swarmd.Exports
import Swarmd.Replay

/-!
Judges compiled modules as data: it never imports them and runs none of their code.

The arguments name the trusted imports. `Swarmd.Channel` has the form of requests and replies.
-/
namespace Swarmd
open Lean

/-- A compiled module of the repository. -/
structure Import where
  name : String
  path : String
  /-- Its theorems count as proved, since they are the sub-goals of a proposed split. -/
  isAssumed : Bool
  deriving FromJson, BEq

inductive Request where
  /--
  Judges the proof or, with none, the goal alone. `library` comes dependencies first, and is replayed, never trusted.
  -/
  | judge (library : Array Import) (goal : String) (proof : Option String) (allowsPublicHelpers : Bool)
  | publicNames (path : String)
  deriving FromJson

/-- The trusted imports with some modules of the repository replayed on top. -/
structure Library where
  modules : Array Import := #[]
  env : Kernel.Environment
  homes : NameMap Name := {}
  assumed : NameSet := {}

structure Memory where
  base : Environment
  bookkeeping : NameSet
  /-- Constants of `base` that are known to rest on the permitted axioms alone. -/
  clean : IO.Ref (Std.HashSet Name)
  recent : IO.Ref (List Library)

def Library.add (library : Library) (module : Import) : IO Library := do
  let table := (← Module.read module.path).constants
  let theorems := table.values.filter (module.isAssumed && isTheorem ·)
  return {
    modules := library.modules.push module
    env := ← replay library.env table
    homes := table.keys.foldl (·.insert · module.name.toName) library.homes
    assumed := theorems.foldl (·.insert ·.name) library.assumed
  }

def replayLibrary (memory : Memory) (modules : Array Import) : IO Library := do
  let known := (← memory.recent.get).find? (·.modules.isPrefixOf modules)
  let mut library := known.getD { env := memory.base.toKernelEnv }
  let missing := modules.extract library.modules.size modules.size
  for module in missing do
    try library ← library.add module
    catch error => refuse s!"the imported module {module.name} is unusable: {error}"
  unless missing.isEmpty do
    memory.recent.modify (library :: ·.take 7)
  return library

/-- Walks by hand, since `collectAxioms` believes a table that the module's author wrote. -/
def requireSound (memory : Memory) (library : Library) (find : Find) (subject : String) (roots : List Name) :
    IO Unit := do
  let used ← (fun clean => dependencies find (fun name => clean.contains name || library.assumed.contains name) roots)
    <$> memory.clean.get
  let base := memory.base
  let moduleOf name := library.homes.find? name <|> (base.getModuleIdxFor? name).bind (base.header.moduleNames[·.toNat]?)
  if let some flaw := flawIn find moduleOf used then refuse s!"{subject} {flaw}"
  memory.clean.modify (·.insertMany (used.filter base.constants.contains))

def shape (info : ConstantInfo) : String × Nat × List Name :=
  let kind := match info with
    | .thmInfo _ => "theorem"
    | .defnInfo _ => "definition"
    | .opaqueInfo _ => "opaque"
    | .inductInfo value => s!"inductive {value.numParams} {value.all}"
    | .ctorInfo value => s!"constructor {value.induct}"
    | .recInfo value => s!"recursor {value.all}"
    | _ => "axiom"
  (if info.isUnsafe then s!"unsafe {kind}" else kind, info.levelParams.length, constructors info)

/-- What the goal's theorems reach in the goal file, and whatever else the proof repeats of it, must mean the same. -/
def requireSame (goal proof : Table) (imported : Find) (targets : List Name) : IO Unit := do
  -- Lean numbers its auxiliary theorems and definitions as it goes, so an honest proof may have others by those names.
  let mayDiffer (info : ConstantInfo) := isAuxiliary info.name && (isTheorem info || info matches .defnInfo _)
  let isRepeated name := proof[name]?.any (!mayDiffer ·)
  for wanted in ownIngredients goal targets ++ ownIngredients goal (goal.keys.filter isRepeated) do
    let name := writtenName wanted.name
    let some given := proof[wanted.name]? <|> imported wanted.name | refuse s!"the goal's `{name}` is not declared"
    unless shape wanted == shape given && meaning goal wanted == meaning proof given do
      let part := if isTheorem wanted then "statement" else "definition"
      refuse s!"the {part} of `{name}` differs from the goal's"

def openTheorems (goal : Table) : IO (List Name) := do
  let isOpen (info : ConstantInfo) :=
    isTheorem info && (dependencies (goal[·]?) (fun _ => false) [info.name]).contains ``sorryAx
  let isPartOfAnother (name : Name) := isAuxiliary name && goal.contains name.getPrefix
  let targets := (goal.values.filter isOpen).map (·.name) |>.filter (!isPartOfAnother ·)
  if targets.isEmpty then refuse "the goal has no theorem that ends in `sorry`"
  return targets

def judgeGoal (memory : Memory) (library : Library) (goal : Module) : IO Unit := do
  let find name := goal.constants[name]? <|> library.env.find? name
  for name in ← openTheorems goal.constants do
    let stated := constantsIn [goal.constants[name]!.type]
    requireSound memory library find s!"the statement of `{writtenName name}`" stated

def judgeProof (memory : Memory) (library : Library) (goal proof : Module) (allowsPublicHelpers : Bool) :
    IO Unit := do
  let imported := library.env.find?
  let targets ← openTheorems goal.constants
  for name in targets do
    unless proof.constants[name]?.any isTheorem && (imported name).isNone do
      refuse s!"the module does not declare the theorem `{writtenName name}`"
  -- These come before the kernel, so that it never sees an inductive type of the provider's making.
  requireSame goal.constants proof.constants imported targets
  requirePlain goal proof imported
  let env ← replay library.env proof.constants
  for name in targets do
    requireSound memory library env.find? s!"`{writtenName name}`" [name]
  -- The whole module is published, so an unused helper must be sound too.
  requireSound memory library env.find? "a helper" (proof.constants.keys.filter (env.find? · |>.isSome))
  requireNoNewEntries goal proof memory.bookkeeping
  unless allowsPublicHelpers do
    requireNoNewNames goal proof imported targets

def answer (memory : Memory) : Request → IO Json
  | .publicNames path => return toJson (← Module.read path).publicNames
  | .judge modules goal proof allowsPublicHelpers => do
    let library ← replayLibrary memory modules
    let goal ← Module.read goal
    match proof with
    | none => judgeGoal memory library goal
    | some proof => judgeProof memory library goal (← Module.read proof) allowsPublicHelpers
    return .null

def serve (imports : List String) : IO Unit := do
  let channel ← Channel.open
  useSearchPath
  let bookkeeping ← bookkeepingRegistries
  let base ← try importModules (imports.toArray.map fun name => { module := name.toName }) {}
    catch error => return ← channel.send "error" (toString error)
  let memory : Memory := { base, bookkeeping, clean := ← IO.mkRef {}, recent := ← IO.mkRef [] }
  channel.send "ready" .null
  while true do
    let some request ← channel.receive Request | break
    channel.reply (answer memory request)

end Swarmd

def main : List String → IO Unit := Swarmd.serve
