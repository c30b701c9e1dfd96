import Swarmd.Source

/-! What an elaborated statement means: the definitions that it reaches, and what else has shaped it. -/
namespace Swarmd
open Lean Elab Meta

/-- The module that declares a constant. There is none for the file's own. -/
def moduleOf (env : Environment) (name : Name) : Option Name :=
  (env.getModuleIdxFor? name).bind (env.header.moduleNames[·.toNat]?)

/-- Lean's library and Mathlib come with lemmas, and a proof gains nothing by looking inside their definitions. -/
def isStandardModule (module : Name) : Bool := [`Init, `Std, `Lean, `Batteries, `Mathlib].contains module.getRoot

def isStandard (env : Environment) (name : Name) : Bool := (moduleOf env name).any isStandardModule

/-- The constants that the statement reaches, through all definitions but the standard ones, the nearest first. -/
def reachedBy (env : Environment) (statement : Expr) : Array Name :=
  let next name := match env.find? name with
    | some info => if isStandard env name || isTheorem info then [] else mentions info
    | none => []
  reach next (constantsIn [statement])

structure Definition where
  name : String
  /-- Empty for the file's own. -/
  module : String
  start : Position
  stop : Position
  isType : Bool
  /-- A tactic may be told to unfold it. -/
  isUnfoldable : Bool
  isRecursive : Bool
  isReducible : Bool
  deriving ToJson

/-- Describes a constant that a person wrote, and no other. -/
def describeDefinition (name : Name) : MetaM (Option Definition) := do
  let env ← getEnv
  let info ← getConstInfo name
  let isType := info matches .inductInfo _
  let isDefinition := info matches .defnInfo _
  let isByHand := !isAuxiliary name && !env.isProjectionFn name && !isAuxRecursor env name && !isNoConfusion env name
  unless (isType || isDefinition || info matches .opaqueInfo _) && isByHand && !isStandard env name do return none
  let some { range, .. } ← findDeclarationRanges? name | return none
  let module := moduleOf env name
  let isHidden := isPrivateName name && module.isSome
  return some {
    name := toString (writtenName name), module := (module.map toString).getD ""
    start := range.pos, stop := range.endPos, isType
    isUnfoldable := isDefinition && !isHidden && !(← isInstance name)
    isRecursive := ← isRecursiveDefinition name
    isReducible := ← isReducible name }

/-! ### Likeness -/

/-- A hash of a term that ignores the names of binders, and knows the file's own constants by `numbers` alone. -/
partial def hashTerm (numbers : Std.HashMap Name Nat) (term : Expr) : StateM (Std.HashMap Expr UInt64) UInt64 := do
  if let some known := (← get)[term]? then return known
  let node (tag : UInt64) (parts : List Expr) := parts.foldlM (fun sum part => mixHash sum <$> hashTerm numbers part) tag
  let result ← match term with
    | .const name levels => pure (mixHash (hash levels) ((numbers[name]?.map (mixHash 1 ∘ hash)).getD (hash name)))
    | .app function argument => node 2 [function, argument]
    | .lam _ type body _ => node 3 [type, body]
    | .forallE _ type body _ => node 4 [type, body]
    | .letE _ type value body _ => node 5 [type, value, body]
    | .proj _ index whole => node (mixHash 6 (hash index)) [whole]
    | .lit (.natVal number) => pure (mixHash 7 (hash (toString number)))
    | other => pure (hash other)
  modify (·.insert term result)
  return result

/-- Equal for theorems that differ only in names, notation, layout, or where their binders stand. -/
def likeness (own : Table) (name : Name) : String :=
  let parts := ownIngredients own [name]
  let numbers := Std.HashMap.ofList (parts.map (·.name)).zipIdx.toList
  let terms := parts.toList.flatMap (meaning own)
  toString (hash ((terms.mapM (hashTerm numbers)).run' {} |>.run))

/-! ### What shaped it unseen -/

/-- An instance, a notation or an alias from outside the standard libraries, by which the statement was read. -/
structure Influence where
  kind : String
  name : String
  module : String
  /-- It gives a new meaning to what the standard libraries alone could say. -/
  redefines : Bool
  deriving ToJson

/-- Those that gave the statement one of its constants. A module can make an instance of another's definition. -/
def registeredInfluences (env : Environment) (reached : Array Name) : Array Influence := Id.run do
  let reached := Std.HashSet.ofArray reached
  let isAboutStandard (name : Name) := (env.find? name).any (constantsIn [·.type] |>.all (isStandard env))
  let mut found := #[]
  for (module, index) in env.header.moduleNames.zipIdx do
    if isStandardModule module then continue
    let instances := (instanceExtension.ext.getModuleEntries env index).filterMap fun
      | .global entry | .scoped _ entry => entry.globalName?
    let defaults := (defaultInstanceExtension.getModuleEntries env index).map (·.instanceName)
    let aliases := (aliasExtension.getModuleEntries env index).map (·.2)
    for (kind, names) in [("instance", instances ++ defaults), ("alias", aliases)] do
      for name in names.filter reached.contains do
        let redefines := if kind == "alias" then isStandard env name else isAboutStandard name
        found := found.push { kind, name := toString name, module := toString module, redefines }
  return found

/-- The macros and elaborators that give these kinds of syntax their meaning. -/
def notationInfluences (env : Environment) (kinds : List SyntaxNodeKind) : List Influence :=
  kinds.flatMap fun kind =>
    let macros := (macroAttribute.getEntries env kind).map (·.declName)
    let elaborators := (Term.termElabAttribute.getEntries env kind).map (·.declName)
    (macros ++ elaborators).filterMap fun name => do
      let module ← moduleOf env name
      guard !isStandardModule module
      -- Syntax that is built into Lean has no constant unless `Lean` is imported.
      let redefines := isStandard env kind || !env.contains kind
      return { kind := "notation", name := toString name, module := toString module, redefines }

/-- The variables that a command uses, but that Lean bound by itself since nothing in the file does. -/
def autoBoundNames (command : Syntax) (trees : List InfoTree) : List Name :=
  let terms := trees.flatMap <| InfoTree.foldInfo (init := []) fun _ info found =>
    match info with
    | .ofTermInfo term => term :: found
    | _ => found
  let binders := Std.HashSet.ofList ((terms.filter (·.isBinder)).map (·.expr))
  -- Lean binds nothing in a proof or a body, where tactics make many variables that have no binder.
  let values := (declarationParts (splitPrefixes command).2).map (spanOf ·.value)
  terms.reverse.filterMap fun term => do
    let .fvar id := term.expr | none
    let bound ← term.lctx.find? id
    guard (term.stx.isIdent && isWritten term.stx && !values.any (·.contains (spanOf term.stx)))
    guard (bound.binderInfo.isImplicit && !binders.contains term.expr)
    return bound.userName
