// Builds a contraction hierarchy (Geisberger and others, 2008). Nodes are removed one by one, the
// least important first, and a shortcut replaces each shortest route that led through one.
#include "../../runtime/kernels/common.cuh"

// These must equal the constants in hierarchy.py.
#define MOST_SHORTCUTS 65536
#define MOST_WITNESS_STEPS 1024
enum { ARCS_USED, NODES_QUEUED, SEARCHES_MADE, STEPS_TAKEN, HAS_FAILED };

struct ListedArc {
    i64 node, weight, other;
};

struct Shortcut {
    i64 tail, head, weight, other;
};

struct QueuedNode {
    i64 key, node;
};

// A node's weight in a search for witnesses, which holds only if `search` is the current one.
struct WitnessLabel {
    i64 search, weight;
};

// A run of the pool of arcs. List 2 v has the arcs out of node v, and list 2 v + 1 those into it.
struct ArcList {
    i64 start, size, room;
};

struct Contraction {
    ListedArc* pool;
    i64 pool_size;
    ArcList* lists;
    i64* levels;
    WitnessLabel* labels;
    QueuedNode *queue, *frontier;
    Shortcut* shortcuts;
    i64* state;
};

// A binary heap with the least key on top.
class NodeHeap {
   public:
    QueuedNode* items;
    i64 size;

    DEVICE void push(QueuedNode item) {
        i64 at = size++;
        for (; at && item.key < items[(at - 1) / 2].key; at = (at - 1) / 2)
            items[at] = items[(at - 1) / 2];
        items[at] = item;
    }

    DEVICE QueuedNode pop() {
        const QueuedNode top = items[0], moved = items[--size];
        i64 at = 0;
        for (i64 child = 1; child < size; at = child, child = 2 * at + 1) {
            child += child + 1 < size && items[child + 1].key < items[child].key;
            if (moved.key <= items[child].key) break;
            items[at] = items[child];
        }
        items[at] = moved;
        return top;
    }
};

class NodeContractor {
    const Contraction& c;

    DEVICE ListedArc* begin(i64 list) const { return c.pool + c.lists[list].start; }
    DEVICE ListedArc* end(i64 list) const { return begin(list) + c.lists[list].size; }

    // Labels the nodes near the tail of `into` without passing `node`, until every way on from
    // there has a witness or cannot have one. Stopping early only costs a needless shortcut.
    DEVICE void find_witnesses(i64 node, ListedArc into, i64 search) const {
        NodeHeap frontier = {c.frontier, 0};
        frontier.push({0, into.node}), c.labels[into.node] = {search, 0};
        for (i64 steps = 0; frontier.size;) {
            const QueuedNode near = frontier.pop();
            if (near.key > c.labels[near.node].weight) continue;
            i64 limit = -1;
            for (const ListedArc* out = begin(2 * node); out != end(2 * node); ++out)
                if (!has_witness(*out, into, search)) limit = max(limit, into.weight + out->weight);
            if (near.key >= limit) return;
            c.state[STEPS_TAKEN] += c.lists[2 * node].size + c.lists[2 * near.node].size;
            for (const ListedArc* arc = begin(2 * near.node); arc != end(2 * near.node); ++arc) {
                WitnessLabel& label = c.labels[arc->node];
                const i64 weight = near.key + arc->weight;
                if (arc->node == node || weight > limit) continue;
                if (label.search == search && label.weight <= weight) continue;
                if (++steps == MOST_WITNESS_STEPS) return;
                label = {search, weight}, frontier.push({weight, arc->node});
            }
        }
    }

    DEVICE bool has_witness(ListedArc out, ListedArc into, i64 search) const {
        const WitnessLabel label = c.labels[out.node];
        return label.search == search && label.weight <= into.weight + out.weight;
    }

    // Adds an arc to a list, or lowers the one to the same node. A full list moves to the pool's
    // end.
    DEVICE void offer(i64 number, ListedArc arc) const {
        for (ListedArc* known = begin(number); known != end(number); ++known)
            if (known->node == arc.node) {
                if (arc.weight < known->weight) *known = arc;
                return;
            }
        ArcList& list = c.lists[number];
        if (list.size == list.room) {
            const i64 start = c.state[ARCS_USED], room = 2 * list.room + 2;
            if (start + room > c.pool_size) return void(c.state[HAS_FAILED] = 1);
            for (i64 i = 0; i < list.size; ++i) c.pool[start + i] = c.pool[list.start + i];
            list.start = start, list.room = room, c.state[ARCS_USED] += room;
        }
        c.pool[list.start + list.size++] = arc;
    }

   public:
    DEVICE NodeContractor(const Contraction& contraction) : c(contraction) {}

    // Lists the shortcuts that removing a node needs, and returns how many, or -1 if too many.
    DEVICE i64 list_shortcuts(i64 node) const {
        if (c.lists[2 * node].size * c.lists[2 * node + 1].size > MOST_SHORTCUTS) return -1;
        i64 count = 0;
        for (const ListedArc* into = begin(2 * node + 1); into != end(2 * node + 1); ++into) {
            const i64 search = ++c.state[SEARCHES_MADE];
            find_witnesses(node, *into, search);
            for (const ListedArc* out = begin(2 * node); out != end(2 * node); ++out)
                if (!has_witness(*out, *into, search))
                    c.shortcuts[count++] = {into->node, out->node, into->weight + out->weight,
                                            into->other + out->other};
        }
        return count;
    }

    // Nodes that add few arcs go first. The level spreads them evenly, which keeps searches short.
    DEVICE i64 priority(i64 node, i64 shortcuts) const {
        if (shortcuts < 0) return 1LL << 60;
        const i64 removed = c.lists[2 * node].size + c.lists[2 * node + 1].size;
        return 1000 * c.levels[node] + 4000 * shortcuts / max(removed, 1LL);
    }

    // Takes a node out of its neighbours' lists. Its own stay, as its arcs to higher levels.
    DEVICE void remove(i64 node, i64 shortcuts) const {
        for (int side = 0; side < 2; ++side)
            for (const ListedArc* arc = begin(2 * node + side); arc != end(2 * node + side);
                 ++arc) {
                const i64 list = 2 * arc->node + 1 - side;
                ListedArc* back = begin(list);
                while (back->node != node) ++back;
                *back = end(list)[-1], --c.lists[list].size;
                c.levels[arc->node] = max(c.levels[arc->node], c.levels[node] + 1);
            }
        for (i64 i = 0; i < shortcuts && !c.state[HAS_FAILED]; ++i) {
            const Shortcut added = c.shortcuts[i];
            offer(2 * added.tail, {added.head, added.weight, added.other});
            offer(2 * added.head + 1, {added.tail, added.weight, added.other});
        }
    }
};

// An item takes the first node of the queue. It is removed if its priority, found anew, is still
// the lowest, and otherwise queued again.
KERNEL contract_nodes(i64 first, i64 last, Contraction contraction) {
    NodeHeap queue = {contraction.queue, contraction.state[NODES_QUEUED]};
    if (!queue.size || contraction.state[HAS_FAILED]) return;
    const NodeContractor contractor(contraction);
    const QueuedNode next = queue.pop();
    const i64 shortcuts = contractor.list_shortcuts(next.node);
    const i64 priority = contractor.priority(next.node, shortcuts);
    if (queue.size && priority > queue.items[0].key)
        queue.push({priority, next.node});
    else if (shortcuts < 0)
        contraction.state[HAS_FAILED] = 1;
    else
        contractor.remove(next.node, shortcuts);
    contraction.state[NODES_QUEUED] = queue.size;
}
