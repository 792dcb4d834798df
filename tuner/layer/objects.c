#include "objects.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "hash.h"

enum { BUCKETS = 1 << 13 };

/* Nodes are reused within their bucket and never freed, which is what lets readers go without a lock. */
typedef struct Node {
    _Atomic(const void *) handle;
    _Atomic(Object *) object;
    struct Node *next;
} Node;

static _Atomic(Node *) buckets[BUCKETS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_serial;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void give_lock(void) { pthread_mutex_unlock(&lock); }
__attribute__((constructor)) static void survive_forks(void) { pthread_atfork(take_lock, give_lock, give_lock); }

static _Atomic(Node *) *bucket_of(const void *handle) { return &buckets[hash_mix(0, (uintptr_t)handle) % BUCKETS]; }

static Node *search(Node *node, const void *handle) {
    while (node && node->handle != handle) node = node->next;
    return node;
}

static Node *node_for(const void *handle) {
    _Atomic(Node *) *bucket = bucket_of(handle);
    Node *node = search(*bucket, handle);
    if (!node) node = search(*bucket, NULL);
    if (!node && (node = calloc(1, sizeof *node))) {
        node->next = *bucket;
        *bucket = node;
    }
    return node;
}

bool object_track(Object *object) {
    take_lock();
    object->serial = ++last_serial;
    object->references = 1;
    object->dependents = 0;
    Node *node = node_for(object->handle);
    if (node) {
        node->object = object;
        node->handle = object->handle;
    }
    give_lock();
    if (!node) object->destroy(object);
    return node;
}

Object *object_of(const void *handle) {
    Node *node = handle ? search(*bucket_of(handle), handle) : NULL;
    return node ? node->object : NULL;
}

void *object_find(const void *handle, ObjectKind kind) {
    Object *object = object_of(handle);
    return object && object->kind == kind ? object : NULL;
}

static void count(Object *object, int references, int dependents) {
    if (!object) return;
    take_lock();
    if (references > 0 || object->references) object->references += references;
    object->dependents += dependents;
    bool unused = !object->references && !object->dependents;
    Node *node = unused ? search(*bucket_of(object->handle), object->handle) : NULL;
    if (node && node->object == object) node->handle = NULL;
    give_lock();
    if (unused) object->destroy(object);
}

void object_retain(const void *handle) { count(object_of(handle), 1, 0); }
void object_release(const void *handle) { count(object_of(handle), -1, 0); }
void object_hold(Object *object) { count(object, 0, 1); }
void object_drop(Object *object) { count(object, 0, -1); }
