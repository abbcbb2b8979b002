SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES';
CREATE TABLE `audit` (
  `id` int NOT NULL,
  `subject` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `audit` VALUES (1, 1);
CREATE TABLE `customers` (
  `id` int NOT NULL,
  `region` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `lives` (`region`),
  CONSTRAINT `lives` FOREIGN KEY (`region`) REFERENCES `regions` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `customers` VALUES (1, 1), (4, 1);
CREATE TABLE `gormflake_migrations` (
  `kind` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `schema_name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `table_name` varchar(128) COLLATE utf8mb4_bin NOT NULL,
  `format_version` int NOT NULL,
  `stage` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `detail` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`kind`,`schema_name`,`table_name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `gormflake_migrations` VALUES ('table', '', 'orders', 1, 'enabled', '{"key":"id","originals":[{"table":"orders","column":"id","type":"int"},{"table":"audit","column":"subject","type":"int"},{"table":"items","column":"order_id","type":"int"}],"counter":{"kind":"dragged"},"next":"9","floor":"8","slice":1,"lo":"9000000000000000000","hi":"9000218136754740991","refs":[{"table":"audit","column":"subject"}]}');
CREATE TABLE `gormflake_space` (
  `id` int NOT NULL,
  `format_version` int NOT NULL,
  `space_id` varchar(64) NOT NULL,
  `merged` text NOT NULL,
  `layout` varchar(255) NOT NULL,
  `floor_id` bigint NOT NULL,
  `sealed` int NOT NULL,
  `store_role` varchar(16) NOT NULL,
  `home` text NOT NULL,
  `slice` int NOT NULL,
  `slices` int NOT NULL,
  `version` bigint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `gormflake_space` VALUES (1, 1, 'YWCOZ6VIYAGBBLKZP2T32WT53F', '', 'epoch=1596211200000,tick=1ms,time=41,datacenter=5,machine=5,sequence=12', 8, 0, 'home', '', 1, 1, 1);
CREATE TABLE `items` (
  `id` int NOT NULL,
  `order_id` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `part` (`order_id`),
  CONSTRAINT `part` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`) ON DELETE CASCADE ON UPDATE CASCADE
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `items` VALUES (6, 0), (1, 1), (3, 3), (4, 4), (7, 8);
CREATE TABLE `orders` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `customer` int DEFAULT NULL,
  `note` varchar(40) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_customer` (`customer`,`id`),
  CONSTRAINT `placed` FOREIGN KEY (`customer`) REFERENCES `customers` (`id`) ON DELETE CASCADE,
  CONSTRAINT `orders_chk_1` CHECK ((`customer` > 0))
) ENGINE=InnoDB AUTO_INCREMENT=9000000000000000000 DEFAULT CHARSET=utf8mb3;
INSERT INTO `orders` VALUES (0, 1, 'f'), (1, 1, 'changed'), (3, 1, 'c'), (4, 4, 'd'), (7, 1, 'changed'), (8, 1, 'pending12');
CREATE TABLE `regions` (
  `id` int NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
INSERT INTO `regions` VALUES (1);
SET sql_mode = 'ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION', character_set_client = utf8mb4, collation_connection = utf8mb4_general_ci;
CREATE DEFINER=`root`@`localhost` TRIGGER `one` BEFORE INSERT ON `orders` FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '1');
CREATE DEFINER=`root`@`localhost` TRIGGER `two` BEFORE INSERT ON `orders` FOR EACH ROW SET NEW.note = CONCAT(NEW.note, '2');
