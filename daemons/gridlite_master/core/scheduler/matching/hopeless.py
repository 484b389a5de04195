"""Tells at each submission whether a job can never run, without a look at every host for each."""

from collections import OrderedDict
from itertools import chain, islice

from gridlite.model.reasons import PendingReason
from gridlite_master.core.scheduler.matching.candidates import matcher_for
from gridlite_master.core.scheduler.matching.capacity import MatchMode, TentativeAllocation
from gridlite_master.core.scheduler.matching.possible_hosts import pools_could_run
from gridlite_master.core.scheduler.matching.verify import could_run_on, each_reason
from gridlite_master.core.state.cluster import Cluster
from gridlite_master.core.state.hosts import QueueInstance
from gridlite_master.core.state.jobs import CategoryKey
from gridlite_master.core.state.queue_index import QueueIndex

_REASONS_SHOWN = 3
_INSTANCES_KEPT = 4
_ANSWERS_KEPT = 256
# A host may report more memory, or join, without a change of the configuration.
_ANSWER_SECONDS = 5
_FIRST_TRY = 16


class HopelessRequests:
    def __init__(self, queue_index: QueueIndex) -> None:
        self._instances = list(queue_index.instances.values())
        # Where the latest jobs would have fitted. The next mostly does too.
        self._roomy: list[QueueInstance] = []
        self._answers: OrderedDict[CategoryKey, tuple[float, list[PendingReason]]] = OrderedDict()

    def reasons(self, cluster: Cluster, key: CategoryKey) -> list[PendingReason]:
        """Empty if it could run."""
        if (known := self._answers.get(key)) and cluster.uptime - known[0] < _ANSWER_SECONDS:
            return known[1]
        found = []
        fits = self._fits_parallel if key.pe else self._fits_serial
        if not (fits(cluster, key) or pools_could_run(cluster, key)):
            found = list(islice(each_reason(cluster, key, MatchMode.STATIC), _REASONS_SHOWN))
        self._answers[key] = cluster.uptime, found
        if len(self._answers) > _ANSWERS_KEPT:
            self._answers.popitem(last=False)
        return found

    def _fits_serial(self, cluster: Cluster, key: CategoryKey) -> bool:
        matcher = matcher_for(cluster.queue_index, key, "")
        allocation = TentativeAllocation(cluster, matcher, MatchMode.STATIC)
        for instance in chain(self._roomy, self._instances):
            if allocation.free_slots(matcher.candidate(instance)):
                if instance not in self._roomy:
                    self._roomy = [instance, *self._roomy][:_INSTANCES_KEPT]
                return True
        return False

    def _fits_parallel(self, cluster: Cluster, key: CategoryKey) -> bool:
        count = _FIRST_TRY
        while not could_run_on(cluster, key, MatchMode.STATIC, self._instances[:count]):
            if count >= len(self._instances):
                return False
            count *= 8
        return True
