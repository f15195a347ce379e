"""Deal the training subjects out to clients."""

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.studies.fedmme.settings import Partition
from fairtrial.training.data import Data


def partition(data: Data, settings: Partition, rng: np.random.Generator) -> list[np.ndarray]:
    """Each client's rows. A subject is never cut: it counts under the class, or site, of its first case."""
    rows = data.train
    _, first, subject, sizes = np.unique(
        data.cases["subject"].to_numpy()[rows], return_index=True, return_inverse=True, return_counts=True
    )
    clients = settings.clients
    if settings.kind == "dirichlet":
        owner = dirichlet(data.labels[rows][first], sizes, settings, rng)
    elif settings.kind == "iid":
        owner = rng.permutation(len(sizes)) % clients
    else:
        sites = data.groups(settings.column).codes[rows]
        if unknown := int((sites < 0).sum()):
            raise UserError(f"{unknown} training cases have no {settings.column}, so they belong to no client")
        present, owner = np.unique(sites[first], return_inverse=True)
        clients = len(present)
    shares = [rows[owner[subject] == client] for client in range(clients)]
    if (smallest := min(map(len, shares))) < settings.min_cases:
        raise UserError(f"a client has {smallest} cases, and partition.min_cases is {settings.min_cases}")
    return shares


def dirichlet(labels: np.ndarray, sizes: np.ndarray, settings: Partition, rng: np.random.Generator) -> np.ndarray:
    """Each subject's client, by DENSE's and FedISCA's procedure. `sizes` counts each subject's cases."""
    clients = settings.clients
    for _ in range(settings.attempts):
        owner, held = np.zeros(len(labels), int), np.zeros(clients)
        for label in np.unique(labels):
            members = rng.permutation(np.flatnonzero(labels == label))
            shares = rng.dirichlet(np.full(clients, settings.alpha)) * (held < sizes.sum() / clients)
            if not shares.sum() > 0:
                break
            cuts = (np.cumsum(shares / shares.sum()) * len(members)).astype(int)[:-1]
            for client, part in enumerate(np.split(members, cuts)):
                owner[part] = client
                held[client] += sizes[part].sum()
        else:
            if held.min() >= settings.min_cases:
                return owner
    raise UserError(
        f"{settings.attempts} Dirichlet draws at alpha {settings.alpha} did not give each of {clients} clients "
        f"{settings.min_cases} of the {sizes.sum()} cases: raise alpha, or lower clients or min_cases"
    )
