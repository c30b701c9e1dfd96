import Swarmd.Constants

/-!
What a compiled proof may add to its goal file: theorems and plain definitions that change nothing for an importer.

`Swarmd.Rules` asks the same of the source. This asks it again of the result, whatever way the source found there.
-/
namespace Swarmd
open Lean

/-- A compiled module, as data. -/
structure Module where
  constants : Table
  /-- How many entries it adds to each of Lean's registries: instances, notation, simp lemmas and so on. -/
  entries : Std.HashMap Name Nat

/-- A file that begins with `module` keeps its proofs in further parts, on toolchains that have them. -/
def readParts : System.FilePath → IO ModuleData := by
  first
  | exact fun path => do
      let parts := #[path, path.addExtension "server", path.addExtension "private"]
      let some last := (← readModuleDataParts (← parts.filterM (·.pathExists))).back?
        | refuse "there is no compiled module"
      return last.1
  | exact fun path => return (← readModuleData path).1

def Module.read (path : String) : IO Module := do
  let data ← readParts path
  return {
    constants := data.constants.foldl (fun table info => table.insert info.name info) {}
    entries := data.entries.foldl (fun all (name, entries) => all.alter name (some <| ·.getD 0 + entries.size)) {}
  }

/-- How the lemmas end that Lean proves about a definition when a tactic first asks for them. -/
def onDemandEndings : List String :=
  ["eq_def", "eq_unfold", "induct", "mutual_induct", "fun_cases", "congr_simp", "congr_eq_", "hcongr_", "splitter",
   "hinj", "fixpoint_induct", "partial_correctness"]

/-- Whether Lean chose this name, so that two modules which have it mean the same by it. -/
def isGenerated (mayHaveLemmas : Name → Bool) (name : Name) : Bool :=
  isAuxiliary name || match name with
    | .str parent last => mayHaveLemmas parent && onDemandEndings.any (last.startsWith ·)
    | _ => false

/-- The names that would clash with another module's. -/
def Module.publicNames (module : Module) : List Name :=
  module.constants.keys.filter fun name => !isPrivateName name && !isGenerated (!·.isAnonymous) name

/-- Refuses a constant that the goal file lacks, unless it is a theorem or a plain definition. -/
def requirePlain (goal proof : Module) (imported : Find) : IO Unit := do
  let find name := proof.constants[name]? <|> imported name
  for (name, info) in proof.constants do
    if goal.constants.contains name then continue
    let refuseAs (what : String) : IO Unit :=
      refuse s!"`{writtenName name}` is {what}; add only theorems and plain definitions to the goal file"
    match info with
    | .thmInfo _ | .axiomInfo _ => pure () -- an axiom is refused with the others, where it is used
    | .defnInfo _ =>
      -- Lean compiles a recursive definition by way of an unsafe one.
      if !isAuxiliary name && (info.isPartial || anyIsMeta find [name]) then refuseAs "unsafe or a metaprogram"
    | .opaqueInfo _ => refuseAs "opaque or partial"
    | _ => refuseAs "part of a new inductive type"

/-- Refuses a public name that the goal file lacks. A goal's `where` clause makes names under the goal's own. -/
def requireNoNewNames (goal proof : Module) (imported : Find) (targets : List Name) : IO Unit := do
  let mayHaveLemmas name := (proof.constants[name]? <|> imported name).any fun info => !(info matches .inductInfo _)
  for name in proof.constants.keys do
    let isExpected := goal.constants.contains name || targets.any (·.isPrefixOf name)
    unless isExpected || isPrivateName name || isGenerated mayHaveLemmas name do
      refuse s!"`{name}` is public, and could clash with another proof's; make it `private`"

/-- Registries that change what an importer means or runs, though they are not scoped. -/
def unscopedRegistries : List Name :=
  [regularInitAttr.ext.name, builtinInitAttr.ext.name, Compiler.implementedByAttr.ext.name, externAttr.ext.name,
   aliasExtension.name, classExtension.name, Meta.defaultInstanceExtension.name]

/--
The registries in which Lean keeps its own books on a declaration, such as its position and its compiled code.

They are those that are built into Lean, less all that a `local` or `scoped` attribute could write to. So this must
be asked before anything is imported.
-/
def bookkeepingRegistries : IO NameSet := do
  let all := (← persistentEnvExtensionsRef.get).map (·.name)
  let behavioural := (← scopedEnvExtensionsRef.get).map (·.ext.name) ++ unscopedRegistries.toArray
  return (all.filter (!behavioural.contains ·)).foldl (·.insert ·) {}

/-- Refuses an instance, notation or attribute that the goal file lacks and that an importer would get. -/
def requireNoNewEntries (goal proof : Module) (bookkeeping : NameSet) : IO Unit := do
  for (registry, count) in proof.entries do
    if count > goal.entries.getD registry 0 && !bookkeeping.contains registry then
      refuse s!"it adds to `{writtenName registry}`, which would change every module that imports it; \
        make instances and attributes `local`, and declare no notation"
