"""The open sparse solvers, as Debian builds them, each behind the same three steps.

Each is a generator. It yields after its analysis, and after its factorisation or set-up it yields a
function that solves, and some figures. Debian's MUMPS has no METIS, so we call that for it.
"""

import ctypes as C
from functools import partial

import numpy as np
import scipy.sparse as sp

INT, LONG, POINTER = C.c_int, C.c_int64, C.c_void_p


def address(array):
    return POINTER(array.ctypes.data)


def metis(a, symmetric):
    """The unknowns in the order of METIS_NodeND, and each one's place in that order."""
    g = sp.csr_matrix((np.ones(a.nnz, np.int8), a.indices, a.indptr), a.shape, copy=True)
    g = g if symmetric else g + g.T
    g.data[g.indices == np.repeat(np.arange(g.shape[0], dtype=np.int32), np.diff(g.indptr))] = 0
    g.eliminate_zeros()
    order, place = np.empty((2, a.shape[0]), np.int32)
    status = C.CDLL("libmetis.so.5").METIS_NodeND(
        C.byref(INT(len(order))),
        address(g.indptr),
        address(g.indices),
        None,
        None,
        address(order),
        address(place),
    )
    assert status == 1, f"METIS returned {status}"
    return order, place


def mumps_structure(real):
    """The start of [SDCZ]MUMPS_STRUC_C in MUMPS 5.5, and room for the rest."""
    layout = [
        ("sym par job comm", INT),
        ("icntl", INT * 60),
        ("keep", INT * 500),
        ("cntl", real * 15),
        ("dkeep", real * 230),
        ("keep8", LONG * 150),
        ("n nblk nz_alloc nz", INT),
        ("nnz", LONG),
        ("irn jcn a", POINTER),
        ("nz_loc", INT),
        ("nnz_loc", LONG),
        ("distributed", POINTER * 3),
        ("nelt", INT),
        ("elements", POINTER * 5),
        ("perm_in", POINTER),
        ("returned", POINTER * 4),
        ("scaled", INT * 2),
        ("rhs", POINTER),
        ("other_rhs", POINTER * 8),
        ("sizes", INT * 14),
        ("info infog", INT * 80),
        ("rinfo rinfog", real * 40),
        ("rest", C.c_char * 4096),
    ]
    return type(
        "Mumps",
        (C.Structure,),
        {"_fields_": [(name, kind) for names, kind in layout for name in names.split()]},
    )()


def mumps(a, kind, ordering, PETSc, single=False, low_rank=0.0):
    letter = ("sc" if single else "dz")[a.dtype.kind == "c"]
    dtype = {"s": "f4", "d": "f8", "c": "c8", "z": "c16"}[letter]
    entry, m = (
        getattr(C.CDLL(f"lib{letter}mumps-5.5.so"), f"{letter}mumps_c"),
        mumps_structure(C.c_float if single else C.c_double),
    )

    def job(number, tolerated=()):
        m.job = number
        entry(C.byref(m))
        assert m.infog[0] >= 0 or m.infog[0] in tolerated, f"INFOG(1) = {m.infog[0]}"
        return m.infog[0]

    m.sym, m.par, m.comm = ("lu", "llt", "ldlt").index(kind), 1, -987654
    job(-1)
    m.icntl[:4] = -1, -1, -1, 0
    m.icntl[6], m.icntl[57] = (
        {"amd": 0, "metis": 1, "amf": 2, "scotch": 3, "pord": 4, "qamd": 6}[ordering],
        2,
    )
    m.icntl[34], m.cntl[6] = 2 * bool(low_rank), low_rank
    if PETSc.COMM_WORLD.rank == 0:
        rows = np.repeat(np.arange(1, a.shape[0] + 1, dtype=np.int32), np.diff(a.indptr))
        kept = slice(None) if kind == "lu" else rows > a.indices
        held = rows[kept], a.indices[kept] + 1, a.data[kept].astype(dtype, copy=False)
        m.n, m.nnz, (m.irn, m.jcn, m.a) = a.shape[0], len(held[0]), map(address, held)
        if ordering == "metis":
            place = metis(a, kind == "llt")[1] + 1
            m.perm_in = address(place)
    job(1)
    yield
    while job(2, tolerated=(-8, -9, -17, -20)) < 0:  # Delayed pivots outgrew the estimate.
        m.icntl[13] = 4 * m.icntl[13]

    def solve(b):
        x = b.astype(dtype)
        m.rhs = address(x)
        job(3)
        return x

    entries = m.infog[28] if m.infog[28] >= 0 else -(10**6) * m.infog[28]
    yield (
        solve,
        {
            "entries": entries,
            "flops": m.rinfog[2],
            "delayed": m.infog[12],
            "ordering_used": m.infog[6],
        },
    )


def umfpack(a, kind, ordering, PETSc):
    letter, gap = ("z", [None]) if a.dtype.kind == "c" else ("d", [])
    library, control, info, symbolic, numeric = (
        C.CDLL("libumfpack.so.5"),
        np.zeros(20),
        np.zeros(90),
        POINTER(),
        POINTER(),
    )

    def call(name, *arguments):
        getattr(library, f"umfpack_{letter}l_{name}")(*arguments, address(control), address(info))
        assert info[0] == 0, f"status {info[0]}"

    library.umfpack_dl_defaults(address(control))
    control[7], control[10] = 0, {"amd": 1, "metis": 3}[ordering]
    c = a.tocsc()
    held = c.indptr.astype(np.int64), c.indices.astype(np.int64), c.data
    matrix = [*map(address, held), *gap]
    call("symbolic", *map(LONG, a.shape), *matrix, C.byref(symbolic))
    yield
    call("numeric", *matrix, symbolic, C.byref(numeric))

    def solve(b):
        call(
            "solve",
            LONG(0),
            *matrix,
            address(x := np.empty_like(b)),
            *gap,
            address(b),
            *gap,
            numeric,
        )
        return x

    yield solve, {"entries": int(info[43] + info[44]), "flops": info[42]}


def petsc_matrix(a, PETSc):
    world, n = PETSc.COMM_WORLD, a.shape[0]
    lo, hi = (n * rank // world.size for rank in (world.rank, world.rank + 1))
    rows = a[lo:hi] if world.size > 1 else a
    sizes, arrays = ((hi - lo, n),) * 2, (rows.indptr, rows.indices, rows.data)
    if world.size == 1:
        m = PETSc.Mat().createAIJWithArrays(sizes, arrays)
    else:
        m = PETSc.Mat().createAIJ(sizes, csr=arrays)
    m.assemble()
    return m


def on_whole_vectors(m, solve_spread, PETSc):
    x, rhs = m.createVecs()
    gather, whole = PETSc.Scatter.toAll(x)

    def solve(b):
        rhs.array[:] = b[slice(*rhs.getOwnershipRange())]
        solve_spread(rhs, x)
        gather.scatter(x, whole)
        return whole.array.copy()

    return solve


def through_petsc(package, a, kind, ordering, PETSc):
    library = C.CDLL(PETSc.__file__)

    def call(name, *arguments):
        assert getattr(library, name)(*arguments) == 0, f"{name} failed"

    options = {
        "cholmod_nmethods": 1 if ordering == "metis" else 2,
        "superlu_dist_statprint": 1,
        "superlu_dist_colperm": "METIS_AT_PLUS_A" if ordering == "metis" else "MMD_AT_PLUS_A",
        "superlu_dist_rowperm": "NOROWPERM" if a.diagonal().all() else "LargeDiag_MC64",
        "superlu_dist_replacetinypivot": 1,
    }
    for key, value in options.items():
        PETSc.Options()[f"mat_{key}"] = value
    m = petsc_matrix(a, PETSc)
    factor, info, matrix, name = (
        POINTER(),
        np.zeros(32),
        POINTER(m.handle),
        "LU" if kind == "lu" else "Cholesky",
    )
    if kind == "llt":
        m.setOption(PETSc.Mat.Option.HERMITIAN, True)
    given = (
        PETSc.IS().createGeneral(metis(a, True)[0])
        if (package, ordering) == ("cholmod", "metis")
        else PETSc.IS()
    )
    call("MatGetFactor", matrix, package.encode(), 1 if kind == "lu" else 2, C.byref(factor))
    call(
        f"Mat{name}FactorSymbolic",
        factor,
        matrix,
        *[POINTER(given.handle)] * (2 if kind == "lu" else 1),
        address(info),
    )
    yield  # SuperLU_DIST does its analysis with its factorisation.
    call(f"Mat{name}FactorNumeric", factor, matrix, address(info))

    def solve(b, x):
        call("MatSolve", factor, POINTER(b.handle), POINTER(x.handle))

    call("MatGetInfo", factor, 1, address(info))
    yield on_whole_vectors(m, solve, PETSc), {"entries": int(info[2]) or None}


def splu(a, kind, ordering, PETSc):
    from scipy.sparse.linalg import splu as factored

    yield
    steady = {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": 0,
        "options": {"SymmetricMode": True},
    }
    factors = factored(a.tocsc(), **steady if ordering == "mmd" else {})
    yield factors.solve, {"entries": factors.nnz}


def krylov(a, method, preconditioner, PETSc):
    m, ksp = petsc_matrix(a, PETSc), PETSc.KSP().create()
    yield
    options = {
        "ksp_type": method,
        "ksp_rtol": 1e-8,
        "ksp_max_it": 5000,
        "ksp_norm_type": "unpreconditioned",
    }
    if method != "cg":
        options["ksp_pc_side"] = "right"
    if preconditioner in ("icc", "ilu"):
        options |= {"pc_type": "bjacobi", "sub_pc_type": preconditioner}
    elif preconditioner in HYPRE:
        options["pc_type"] = "hypre"
        options |= {f"pc_hypre_boomeramg_{k}": v for k, v in HYPRE[preconditioner].items()}
    else:
        options["pc_type"] = preconditioner
    for key, value in options.items():
        PETSc.Options()[key] = value
    ksp.setOperators(m)
    ksp.setFromOptions()
    ksp.setUp()
    yield on_whole_vectors(m, ksp.solve, PETSc), {}


_LIGHT = {"coarsen_type": "HMIS", "interp_type": "ext+i", "P_max": 4, "no_CF": ""}
_LIGHT |= {"relax_type_down": "l1-Gauss-Seidel", "relax_type_up": "backward-l1-Gauss-Seidel"}
HYPRE = {"hypre": _LIGHT | {"agg_nl": 1}, "hypre_mild": _LIGHT}
PEERS = {"mumps": mumps, "umfpack": umfpack, "splu": splu, "petsc": krylov}
PEERS |= {name: partial(through_petsc, name) for name in ("cholmod", "klu", "superlu_dist")}
# MUMPS in single precision, and with block low-rank compression too.
PEERS |= {
    "smumps": partial(mumps, single=True),
    "smumps_blr": partial(mumps, single=True, low_rank=1e-5),
}
