/*
 * Finds objects by the hash of a key. Unlike uthash, it needs no memory to add one, so a rename
 * cannot fail, and objects may share a key. Both structs start as zeros.
 */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/base/list.h"

/* It does not grow, so it suits objects of which there are some thousands at most. */
#define INDEX_BUCKETS 4096

struct index {
	struct list buckets[INDEX_BUCKETS];
};

struct index_entry {
	struct list link;
	uint64_t hash;
	void *object; /* NULL while it is in no index */
};

/* `kind` keeps apart the sorts of key that share an index. */
static inline uint64_t index_hash(unsigned int kind, const void *key, size_t length)
{
	return fnv_add(fnv_add(FNV_START, &kind, sizeof(kind)), key, length);
}

static inline struct list *index_bucket(struct index *index, uint64_t hash)
{
	struct list *bucket = &index->buckets[(hash ^ hash >> 32) % INDEX_BUCKETS];

	if (!bucket->next)
		list_init(bucket);
	return bucket;
}

static inline void index_remove(struct index_entry *entry)
{
	if (entry->object)
		list_remove(&entry->link);
	entry->object = NULL;
}

/* An entry that has a key already loses that one. */
static inline void index_add(struct index *index, struct index_entry *entry, uint64_t hash,
			     void *object)
{
	index_remove(entry);
	entry->hash = hash;
	entry->object = object;
	list_append(index_bucket(index, hash), &entry->link);
}

/* The next entry with that hash after `entry`, or with NULL the first. NULL at the end. */
static inline struct index_entry *index_next(struct index *index, uint64_t hash,
					     const struct index_entry *entry)
{
	struct list *bucket = index_bucket(index, hash);

	for (struct list *link = entry ? entry->link.next : bucket->next; link != bucket;
	     link = link->next)
		if (container_of(link, struct index_entry, link)->hash == hash)
			return container_of(link, struct index_entry, link);
	return NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration */
/* In the order of adding. The body compares the key itself, and does not change the index. */
#define index_for_each(type, item, index, key_hash)                                                \
	for (struct index_entry *item##_entry = index_next(index, key_hash, NULL); item##_entry;   \
	     item##_entry = index_next(index, item##_entry->hash, item##_entry))                   \
		for (type *item = item##_entry->object; item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */
