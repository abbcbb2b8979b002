-- Steps left: Create Copy Compare Swap Drop Record Move
-- Rollback: possible
SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES';
CREATE TABLE `audit` (
  `id` int(11) NOT NULL,
  `subject` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `audit` VALUES (1, 1);
CREATE TABLE `customers` (
  `id` int(11) NOT NULL,
  `region` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `lives` (`region`),
  CONSTRAINT `lives` FOREIGN KEY (`region`) REFERENCES `regions` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `customers` VALUES (1, 1), (4, 1);
CREATE TABLE `gormflake_1c168adb_log` (
  `id` bigint(20) unsigned NOT NULL,
  `scope` int(11) NOT NULL,
  `entry` varbinary(6400) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `gormflake_1c168adb_log` VALUES (102231546936688682, 1, 38), (102231546936688683, 4, 38), (102231546936688684, 0, 32), (102231546936688685, 5, 32);
CREATE TABLE `gormflake_1c168adb_new_0` (
  `id` int(11) NOT NULL,
  `region` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `lives` (`region`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `gormflake_1c168adb_new_1` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `customer` int(11) DEFAULT NULL,
  `note` varchar(40) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_customer` (`customer`,`id`),
  CONSTRAINT `gormflake_1c168adb_new_1_fk_0` FOREIGN KEY (`customer`) REFERENCES `gormflake_1c168adb_new_0` (`id`) ON DELETE CASCADE,
  CONSTRAINT `CONSTRAINT_1` CHECK (`customer` > 0)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `gormflake_1c168adb_new_2` (
  `id` int(11) NOT NULL,
  `order_id` bigint(20) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `part` (`order_id`),
  CONSTRAINT `gormflake_1c168adb_new_2_fk_0` FOREIGN KEY (`order_id`) REFERENCES `gormflake_1c168adb_new_1` (`id`) ON DELETE CASCADE ON UPDATE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `gormflake_migrations` (
  `kind` varchar(16) NOT NULL,
  `schema_name` varchar(64) NOT NULL,
  `table_name` varchar(128) NOT NULL,
  `format_version` int(11) NOT NULL,
  `stage` varchar(16) NOT NULL,
  `detail` longtext NOT NULL,
  PRIMARY KEY (`kind`,`schema_name`,`table_name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `gormflake_migrations` VALUES ('table', '', 'orders', 1, 'started', '{"key":"id","originals":[{"table":"orders","column":"id","type":"int(11)"},{"table":"items","column":"order_id","type":"int(11)"}],"counter":{"kind":"dragged"},"next":"8"}'), ('work', '', 'orders', 1, 'started', '{"online":true,"tables":[{"table":"orders"},{"table":"items"}],"retypes":[{"table":"orders","column":"id","type":"bigint"},{"table":"items","column":"order_id","type":"bigint"}],"state":{"layout":{"prefix":"gormflake_1c168adb_","tables":[{"name":"customers","shadow":"gormflake_1c168adb_new_0","old":"gormflake_1c168adb_old_0","digest":"0e65d79cd492ed4cc428f2273775259dd3755c2ec80932ac0fd3f69f930e7516","columns":["id","region"],"terms":["`id`","IFNULL(`region`, '''')"],"changes":["RENAME INDEX `lives` TO `lives`"],"links":[{"name":"lives","interim":"gormflake_1c168adb_new_0_fk_0","clause":"FOREIGN KEY (`region`) REFERENCES `regions` (`id`) ON DELETE CASCADE"}]},{"name":"orders","shadow":"gormflake_1c168adb_new_1","old":"gormflake_1c168adb_old_1","digest":"8139c1f2475f613c4483388442aed5e6feb98e94a95af0aa9111398afc5e519e","columns":["id","customer","note"],"terms":["`id`","IFNULL(`customer`, '''')","IFNULL(CRC32(`note`), '''')"],"changes":["MODIFY `id` bigint AUTO_INCREMENT NOT NULL"],"links":[{"name":"placed","interim":"gormflake_1c168adb_new_1_fk_0","clause":"FOREIGN KEY (`customer`) REFERENCES `customers` (`id`) ON DELETE CASCADE","shadowClause":"FOREIGN KEY (`customer`) REFERENCES `gormflake_1c168adb_new_0` (`id`) ON DELETE CASCADE","anchor":{"columns":["customer"],"parent":0,"parentColumns":["id"]}}],"triggers":[{"name":"one","standIn":"gormflake_1c168adb_new_1_for_0","definer":"root@localhost","when":"BEFORE INSERT","head":"CREATE DEFINER=`root`@`localhost` TRIGGER one BEFORE INSERT ON orders FOR EACH ROW","body":" SET NEW.note = CONCAT(NEW.note, ''1'')","mode":"STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION","charset":"utf8mb4","collation":"utf8mb4_general_ci"},{"name":"two","standIn":"gormflake_1c168adb_new_1_for_1","definer":"root@localhost","when":"BEFORE INSERT","head":"CREATE DEFINER=`root`@`localhost` TRIGGER two BEFORE INSERT ON orders FOR EACH ROW","body":" SET NEW.note = CONCAT(NEW.note, ''2'')","mode":"STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION","charset":"utf8mb4","collation":"utf8mb4_general_ci"}]},{"name":"items","shadow":"gormflake_1c168adb_new_2","old":"gormflake_1c168adb_old_2","digest":"a70f3d0d7c38ae1bea6b15328ac4d3f6ffe15df54fed0f531e602508aaf48aee","columns":["id","order_id"],"terms":["`id`","`order_id`"],"changes":["RENAME INDEX `part` TO `part`","MODIFY `order_id` bigint NOT NULL"],"links":[{"name":"part","interim":"gormflake_1c168adb_new_2_fk_0","clause":"FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`) ON DELETE CASCADE ON UPDATE CASCADE","shadowClause":"FOREIGN KEY (`order_id`) REFERENCES `gormflake_1c168adb_new_1` (`id`) ON DELETE CASCADE ON UPDATE CASCADE","anchor":{"columns":["order_id"],"parent":1,"parentColumns":["id"]}}]}],"parents":["regions"],"scopes":[{"table":0,"columns":[{"name":"id","form":"number"}]},{"table":1,"columns":[{"name":"id","form":"number"}]},{"table":2,"columns":[{"name":"id","form":"number"}]},{"table":0,"columns":[{"name":"region","form":"number"}]},{"table":2,"columns":[{"name":"order_id","form":"number"}]},{"table":1,"columns":[{"name":"customer","form":"number"}]}],"watches":[{"table":"regions","columns":["id"],"scope":3,"onDelete":true},{"table":"orders","columns":["id"],"scope":4,"onDelete":true,"onUpdate":true,"deep":true},{"table":"customers","columns":["id"],"scope":5,"onDelete":true,"deep":true}]}}}');
CREATE TABLE `items` (
  `id` int(11) NOT NULL,
  `order_id` int(11) NOT NULL,
  PRIMARY KEY (`id`),
  KEY `part` (`order_id`),
  CONSTRAINT `part` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`) ON DELETE CASCADE ON UPDATE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `items` VALUES (6, 0), (1, 1), (3, 3), (4, 4), (7, 8);
CREATE TABLE `orders` (
  `id` int(11) NOT NULL AUTO_INCREMENT,
  `customer` int(11) DEFAULT NULL,
  `note` varchar(40) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_customer` (`customer`,`id`),
  CONSTRAINT `placed` FOREIGN KEY (`customer`) REFERENCES `customers` (`id`) ON DELETE CASCADE,
  CONSTRAINT `CONSTRAINT_1` CHECK (`customer` > 0)
) ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `orders` VALUES (0, 1, 'f'), (1, 1, 'changed'), (3, 1, 'c'), (4, 4, 'd'), (7, 1, 'changed'), (8, 1, 'pending12');
CREATE TABLE `regions` (
  `id` int(11) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO `regions` VALUES (1);
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_general_ci;
CREATE DEFINER=`root`@`localhost` TRIGGER `gormflake_1c168adb_delete_0` AFTER DELETE ON `customers` FOR EACH ROW BEGIN INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 0, CONCAT(HEX(CONCAT(OLD.`id`)))); INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 5, CONCAT(HEX(CONCAT(OLD.`id`)))); IF FALSE THEN DO (SELECT 1 FROM `orders` FOR UPDATE); DO (SELECT 1 FROM `items` FOR UPDATE); DO (SELECT 1 FROM `regions` FOR UPDATE); END IF; END;
CREATE DEFINER=`root`@`localhost` TRIGGER `gormflake_1c168adb_insert_0` AFTER INSERT ON `customers` FOR EACH ROW BEGIN INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 0, CONCAT(HEX(CONCAT(NEW.`id`)))); INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 5, CONCAT(HEX(CONCAT(NEW.`id`)))); IF FALSE THEN DO (SELECT 1 FROM `orders` FOR UPDATE); DO (SELECT 1 FROM `items` FOR UPDATE); DO (SELECT 1 FROM `regions` FOR UPDATE); END IF; END;
CREATE DEFINER=`root`@`localhost` TRIGGER `gormflake_1c168adb_update_0` AFTER UPDATE ON `customers` FOR EACH ROW BEGIN INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 0, CONCAT(HEX(CONCAT(NEW.`id`)))); IF NOT (CONCAT(HEX(CONCAT(OLD.`id`))) <=> CONCAT(HEX(CONCAT(NEW.`id`)))) THEN INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 0, CONCAT(HEX(CONCAT(OLD.`id`)))); END IF; IF NOT (CONCAT(HEX(CONCAT(OLD.`id`))) <=> CONCAT(HEX(CONCAT(NEW.`id`)))) THEN INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 5, CONCAT(HEX(CONCAT(OLD.`id`)))); INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 5, CONCAT(HEX(CONCAT(NEW.`id`)))); END IF; IF FALSE THEN DO (SELECT 1 FROM `orders` FOR UPDATE); DO (SELECT 1 FROM `items` FOR UPDATE); DO (SELECT 1 FROM `regions` FOR UPDATE); END IF; END;
CREATE DEFINER=`root`@`localhost` TRIGGER `gormflake_1c168adb_insert_1` AFTER INSERT ON `orders` FOR EACH ROW BEGIN INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 1, CONCAT(HEX(CONCAT(NEW.`id`)))); INSERT INTO `gormflake_1c168adb_log` VALUES (UUID_SHORT(), 4, CONCAT(HEX(CONCAT(NEW.`id`)))); IF FALSE THEN DO (SELECT 1 FROM `customers` FOR UPDATE); DO (SELECT 1 FROM `items` FOR UPDATE); DO (SELECT 1 FROM `regions` FOR UPDATE); END IF; END;
SET sql_mode = 'STRICT_TRANS_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_general_ci;
CREATE DEFINER=`root`@`localhost` TRIGGER one BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '1');
CREATE DEFINER=`root`@`localhost` TRIGGER two BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '2');
